"""What is played: losses, domains, adversaries, and the order of a round."""
