"""What a run is called, what its folder holds, and how a stored one is opened."""
