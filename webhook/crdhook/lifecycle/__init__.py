"""The life of a version in a cluster: audit, migrate, retire, doctor and unregister."""
