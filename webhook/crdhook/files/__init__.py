"""Reading and writing manifests as kubectl does.

`documents.read_documents` takes a file of `sources` through `syntax` to `nodes`: values, each with the place where it
was written. `rewrite.rewrite` gives a document a new value, and keeps the comments that `layout` finds.
"""
