"""Images on disk. Begin with `store`, which holds one user's images on one host.

`manifest` lists an image's files with their `checksums`. `transfer` turns an image into a stream
for another host, and `differences` leaves out the memory that the other host already has.
"""
