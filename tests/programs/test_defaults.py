"""The variables that keep common libraries movable."""


def test_open_mpi_takes_no_fixed_port_of_either_family_unless_the_user_chooses_one(pool):
    line = "echo $OMPI_MCA_btl_tcp_port_min_v4 $OMPI_MCA_btl_tcp_port_min_v6"
    for own, expected in ({}, "0 0\n"), ({"OMPI_MCA_btl_tcp_port_min_v4": "5000"}, "5000 0\n"):
        job = pool.submit("--movable", "--", "sh", "-c", line, env=own)
        pool.job_in(job, "completed")
        assert pool.maxrm("logs", job).stdout == expected
