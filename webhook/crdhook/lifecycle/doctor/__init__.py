"""`crdhook doctor`: why the API server cannot use the webhook."""
