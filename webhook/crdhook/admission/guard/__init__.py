"""The built-in mutator and checks, which keep hidden fields safe through every write. Start at `target`.

A hidden field is one that the object's version cannot express. Conversion keeps it in the stash, an annotation. But any
client can drop, revert or forge an annotation, and server-side apply takes the whole stash for one field.

On /mutate, `guard` puts that right:

    inheritance     an update gets the stored object's stash, whatever the client sent
    ownership       managedFields are as they would be with one version and no stash
    apply_removals  a hidden field that a manager stops applying is removed
    apply_nulls     a parent that apply has emptied is not left null
    spellings       an update that only respells a value, whose spelling is not kept, changes nothing
    losses          the client is warned of any hidden value that had to be dropped

On /validate, `refusals` denies a write that conversion could not carry in full, with the help of `apply_losses`. And
`changes` holds it to the other versions' schemas and CEL rules, whose verdicts `faults` collects.
"""
