"""What each replica keeps right in the background: the Secret, the CRDs and the webhook configurations."""
