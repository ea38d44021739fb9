"""What an install consists of, as plain objects. Nothing here talks to a cluster."""
