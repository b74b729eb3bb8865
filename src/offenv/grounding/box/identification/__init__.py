"""System identification of a simulator's free parameters. docs/identification.md has the equations."""
