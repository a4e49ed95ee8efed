"""Finds study files. The command line's help uses this, so it imports nothing slow."""

from pathlib import Path

STARTER = Path(__file__).parent / "starter"


def bundled_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted((Path(__file__).parent / "bundled").glob("*.toml"))}


def locate(study: str) -> Path:
    """A study file's path, or a bundled study's."""
    if Path(study).is_file():
        return Path(study)
    if study not in (bundled := bundled_studies()):
        raise FileNotFoundError(f"{study} is neither a file nor a bundled study ({', '.join(bundled)})")
    return bundled[study]
