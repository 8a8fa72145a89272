"""Variables that keep common libraries from making a job unmovable. The user's own values win."""

MOVABLE_DEFAULTS = {
    # Some releases of libuv would read files through an io_uring that cannot be saved.
    b"UV_USE_IO_URING": b"0",
    # Every Open MPI job would listen on port 1024, so that none could move to a host with another.
    b"OMPI_MCA_btl_tcp_port_min_v4": b"0",
    b"OMPI_MCA_btl_tcp_port_min_v6": b"0",
    # A name lookup would map SSSD's cache, and every image would have to carry a copy of that.
    b"SSS_NSS_USE_MEMCACHE": b"NO",
}
