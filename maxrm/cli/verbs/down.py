import click


@click.command("down")
def command() -> None:
    """Stop the pool's services and jobs on every host. The history is kept."""
    from maxrm.pool import embedded, host_setup, memberships

    if record := embedded.find_record(memberships.chosen_name(None)):
        host_setup.stop(record.address.pool_id, record.config.state_dir)
