"""What `crdhook init` writes. Nothing here writes to the disk: each file is returned as bytes.

Start at project.py, which lists the files and fills in templates/. drafts.py drafts the steps of a CRD that is
adopted, and vendoring.py packs crdhook itself for the project's image.
"""
