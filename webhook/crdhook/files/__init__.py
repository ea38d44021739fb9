"""Reading and writing manifests as kubectl does."""
