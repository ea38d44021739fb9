"""The search for objects on which an app breaks the laws of conversion."""
