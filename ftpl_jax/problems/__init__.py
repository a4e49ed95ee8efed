"""What is played: losses, domains and adversaries."""
