import pytest

from maxrm.system.accounts import account_name

ME = "ann@lab.org"


@pytest.mark.parametrize(
    ("directives", "addresses", "only_failure"),
    [
        (f"#SBATCH --mail-user={ME}", (ME,), False),
        (f"#SBATCH --mail-type=ALL\n#SBATCH --mail-user={ME},b@lab.org", (ME, "b@lab.org"), False),
        (f"#SBATCH --mail-user={ME}\n#SBATCH --mail-type=FAIL", (ME,), True),
        (f"#SBATCH --mail-type=end\n#SBATCH --mail-type=fail --mail-user={ME}", (ME,), False),
        (f"#SBATCH --mail-type=NONE\n#SBATCH --mail-user={ME}", (), False),
        ("#SBATCH --mail-type=END", (account_name(),), False),
        (f"#PBS -M {ME}\n#PBS -m ae", (ME,), False),
        (f"#PBS -m a\n#PBS -M {ME}", (ME,), True),
        (f"#PBS -M {ME}\n#PBS -m n", (), False),
        (f"#MAXRM --mail {ME}", (ME,), False),
    ],
)
def test_a_scripts_wish_for_mail_is_honoured(read, directives, addresses, only_failure):
    file = read(f"#!/bin/sh\n{directives}\ntrue\n")
    assert (file.specs[0].mail, file.specs[0].mail_only_failure) == (addresses, only_failure)
    assert file.warnings == ()


@pytest.mark.parametrize(
    ("notification", "addresses", "only_failure"),
    [("", (ME,), False), ("Complete", (ME,), False), ("Error", (ME,), True), ("Never", (), False)],
)
def test_htcondors_notification_chooses_the_events(read, notification, addresses, only_failure):
    text = f"executable = /bin/true\nnotification = {notification}\nnotify_user = {ME}\nqueue 2\n"
    (spec,) = read(text, file="job.sub").specs
    assert (spec.mail, spec.mail_only_failure) == (addresses, only_failure)


def test_a_templates_placeholder_gets_a_warning_and_no_mail(read):
    file = read("#!/bin/sh\n#SBATCH --mail-type=END\n#SBATCH --mail-user=<your_email>\ntrue\n")
    assert file.specs[0].mail == ()
    assert file.warnings == ("job, line 3: no mail is sent, for '<your_email>' is not an address",)
