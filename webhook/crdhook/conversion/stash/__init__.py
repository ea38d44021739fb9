"""What a version cannot express: saved on the way out, and restored on the way back."""
