"""The Submit view.

Begin with `form.py`. Its editors hold a draft, which is plain text. `draft.py` turns that into
jobs, and `sending.py` submits them.
"""
