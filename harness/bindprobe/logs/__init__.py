"""Reading what a dying process says."""
