"""One direction of a step between two versions: checked and compiled at load, then run on objects."""
