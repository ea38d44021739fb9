"""`crdhook doctor`: why the API server cannot use the webhook. Start at `diagnose.diagnose`.

diagnose     the CRD, the webhooks' rules, and then real reads and a dry run
unconverted  for built-in kinds and external conversion: served versions, selectors and exemptions
reach        whether a clientConfig leads to a server: its Service, port, endpoints and path
trust        whether the API server would accept that server's certificate
stale        configurations and CRDs that call the server for kinds that the app lacks
"""
