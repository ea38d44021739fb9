"""The work of `crdhook convert`.

documents.py converts the objects in each YAML or JSON document, advice.py finds what their author should know about
the result, and output.py turns the documents into text again.
"""
