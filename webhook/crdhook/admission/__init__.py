"""Admission: decide whether a write is allowed, and edit it on its way in. Start at `pipeline.Admission`.

Nothing here knows of HTTP: the server turns an AdmissionReview into an `AdmissionRequest`.
"""
