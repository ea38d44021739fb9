"""Checks and mutators for Kubernetes' own kinds, such as Pods. Start at `declaration.Builtin`.

declaration  the public class
catalogue    the kinds' plurals, scopes, subresources and fields, which no CRD gives
admission    what differs from a CRD's admission: selectors, subresources, and fields that are fixed at creation

`install.exemptions` has what keeps these webhooks from locking a cluster out.
"""
