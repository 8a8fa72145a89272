"""The `maxrm` command. It reaches a pool only through `maxrm.client`.

To add the verb `maxrm NAME`:

1. Write `verbs/NAME.py` with a click command called `command`. A dash in NAME is _ there, and
   `verbs/hold.py` is a short one to copy. Nothing needs registering, and the file is imported
   only for that verb and for `--help`. A verb of `maxrm admin` goes in `admin_verbs/` instead.
2. Name it in `_TOPICS` in `verb_help.py`, or `--help` lists it under "More".
3. Print with `output.py`, and raise a MaxrmError to fail. A returned int is the exit status.
4. Test it in `tests/cli/`, and describe it in `docs/`.

`main.py` is the entry point, and `options/` has the options that verbs share. A verb asks the pool
through a method of `maxrm/client/api.py`. docs/architecture.md says where a new request goes, and a
new flag for jobs.
"""
