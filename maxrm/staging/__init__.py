"""Files for jobs that share no folder with their submitter. They are stored and sent by content.

A tree is a named list of files, and a content is a file's bytes, named by their hash. Begin with
`store`, which holds both. `spool` serves a store to other hosts, `transfer` sends trees over a
channel, and `scratch_folder` is the folder in which a staged job runs.
"""
