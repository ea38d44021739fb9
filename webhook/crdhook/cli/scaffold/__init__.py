"""What `crdhook init` writes."""
