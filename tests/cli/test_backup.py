"""`backup` and `restore`, between two directories that stand for two boards."""

import json
import stat
from contextlib import closing
from zipfile import ZipFile

import pytest

from emberwatch.alerts.device import compute_device_id
from emberwatch.cli.main import main
from emberwatch.commissioning import restore
from emberwatch.journal.database import open_transaction
from tests.service.harness import ARMED_RELEASE_TOML, ServiceHarness, write_config


def run_command(command, archive_path, config_path):
    return main([command, str(archive_path), "--config", str(config_path)])


def read_tree(directory):
    return {path.relative_to(directory): path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.fixture(scope="module")
def archive_path(tmp_path_factory):
    """A backup of a running service that has one incident. The site is in the archive's directory."""
    directory = tmp_path_factory.mktemp("old")
    (directory / "web-password").write_text("correct horse")
    config_path = write_config(directory, extra=f'{ARMED_RELEASE_TOML}[web]\npassword_file = "web-password"\n')
    with closing(ServiceHarness(config_path)) as harness:
        harness.run_for(1).set_fire("dock").run_for(1)
        harness.set_fire("dock", normalised_score=0).run_for(6).execute_command("reset")
        (directory / "state/nuisances").mkdir(exist_ok=True)
        (directory / "state/nuisances/stove.jpg").write_bytes(b"stove")
        with open_transaction(harness.journal.path) as database:
            database.execute("INSERT INTO outbox VALUES (1, 'id', 'webhook', 0, 0, '{}', NULL)")
        assert run_command("backup", directory / "site.zip", config_path) == 0
    return directory / "site.zip"


@pytest.fixture
def used_config_path(tmp_path):
    (tmp_path / "board").mkdir()
    config_path = write_config(tmp_path / "board", cameras=["gate"])
    ServiceHarness(config_path).run_for(0.5).close()
    return config_path


def test_restore_moves_site_and_locks_out_armed_release(archive_path, tmp_path):
    old_directory, directory = archive_path.parent, tmp_path / "new/etc"
    assert stat.S_IMODE(archive_path.stat().st_mode) == 0o600
    assert run_command("restore", archive_path, directory / "emberwatch.toml") == 0
    for name in ("emberwatch.toml", "web-password", "state/nuisances/stove.jpg"):
        assert (directory / name).read_bytes() == (old_directory / name).read_bytes()
        assert not (directory / name).stat().st_mode & stat.S_IRWXO
    assert read_tree(directory / "state/incidents") == read_tree(old_directory / "state/incidents") != {}
    assert compute_device_id(directory / "state") == compute_device_id(old_directory / "state")
    assert compute_device_id(directory / "state", root=tmp_path) != compute_device_id(
        old_directory / "state"
    )  # a clone
    with closing(ServiceHarness(directory / "emberwatch.toml")) as harness:
        assert [incident.reset_by for incident in harness.journal.list_incidents()] == ["tester"]
        assert harness.run_for(1).service.get_status().releases[0].stage == "held"
        with open_transaction(harness.journal.path) as database:
            assert not database.execute("SELECT * FROM outbox").fetchall()


def test_restore_keeps_replaced_files(archive_path, used_config_path):
    directory = used_config_path.parent
    old_config, old_journal = used_config_path.read_bytes(), (directory / "state/journal.sqlite").read_bytes()
    assert run_command("restore", archive_path, used_config_path) == 0
    assert (directory / "state/before-restore-1/config/emberwatch.toml").read_bytes() == old_config
    assert (directory / "state/before-restore-1/journal.sqlite").read_bytes() == old_journal


def rewrite_archive(source_path, output_path, changes):
    """Copy the archive with `changes` by member, where None deletes. Added members are listed in the manifest."""
    with ZipFile(source_path) as source, ZipFile(output_path, "w") as output:
        members = {name: source.read(name) for name in source.namelist()}
        manifest = json.loads(members["backup.json"])
        manifest["files"] += [name for name in changes if name not in members]
        for name, content in {**members, "backup.json": json.dumps(manifest), **changes}.items():
            if content is not None:
                output.writestr(name, content)


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"backup.json": None}, "not an Emberwatch backup"),
        ({"backup.json": '{"format_version": 2}'}, "format version 2"),
        ({"backup.json": "[]"}, "backup.json in the backup is corrupt"),
        ({"state/journal.sqlite": None}, "lacks 'state/journal.sqlite'"),
        ({"state/journal.sqlite": b"x" * 5000}, "journal in the backup is corrupt"),
        ({"emberwatch.toml": "a = = 1"}, "not valid TOML"),
        ({"state/../outside": "x"}, "invalid path"),
        ("truncated", "corrupt"),
        ("bit error", "CRC"),
    ],
)
def test_bad_archive_changes_nothing(archive_path, used_config_path, tmp_path, capsys, changes, expected_message):
    bad_path, content = tmp_path / "bad.zip", archive_path.read_bytes()
    if changes == "truncated":
        bad_path.write_bytes(content[: len(content) // 2])
    elif changes == "bit error":
        bad_path.write_bytes(content.replace(b"stove.jpgstove", b"stove.jpgstovf"))
    else:
        rewrite_archive(archive_path, bad_path, changes)
    expected_tree = read_tree(tmp_path)
    for config_path in (used_config_path, tmp_path / "new/emberwatch.toml"):
        assert run_command("restore", bad_path, config_path) == 2
        assert expected_message in capsys.readouterr().err
        assert read_tree(tmp_path) == expected_tree


def test_write_error_rolls_back(archive_path, used_config_path, monkeypatch):
    def write_unless_config(path, content):
        if path == used_config_path:
            raise OSError("No space left on device")
        path.write_bytes(content)

    monkeypatch.setattr(restore, "write_config_bytes", write_unless_config)
    expected_tree = read_tree(used_config_path.parent)
    assert run_command("restore", archive_path, used_config_path) == 2
    assert read_tree(used_config_path.parent) == expected_tree


def test_restore_is_rejected_while_service_runs(archive_path, used_config_path, capsys):
    with closing(ServiceHarness(used_config_path)):
        assert run_command("restore", archive_path, used_config_path) == 2
    assert "the service is running" in capsys.readouterr().err
    assert "gate" in used_config_path.read_text()


def test_backup_replaces_only_a_backup(used_config_path, tmp_path):
    assert run_command("backup", used_config_path, used_config_path) == 2
    assert "gate" in used_config_path.read_text()
    assert [run_command("backup", tmp_path / "site.zip", used_config_path) for _ in range(2)] == [0, 0]


def test_certificates_and_reference_images_are_restored_or_listed(tmp_path, capsys):
    contents = {"dock.pem": b"certificate", "views/north.jpg": bytes(2_000_000)}
    (tmp_path / "old/views").mkdir(parents=True)
    for name, content in contents.items():
        (tmp_path / "old" / name).write_bytes(content)
    (config_path := tmp_path / "old/emberwatch.toml").write_text("""profile = "lookout"
camera = [
    {name = "north", source = "rtsp://127.0.0.1:4/a", patrol.reference_image = "views/north.jpg"},
    {name = "dock", source = "https://127.0.0.1:1/a", tls_verify = "dock.pem"},
    {name = "yard", source = "https://127.0.0.1:2/a", tls_verify = "False"},
    {name = "gate", source = "https://127.0.0.1:3/a", tls_verify = "../gate.pem"},
]""")
    assert run_command("backup", tmp_path / "site.zip", config_path) == 0
    assert capsys.readouterr().err == f"Not included, so copy it separately: {tmp_path / 'gate.pem'}\n"
    assert run_command("restore", tmp_path / "site.zip", tmp_path / "new/emberwatch.toml") == 0
    assert {name: (tmp_path / "new" / name).read_bytes() for name in contents} == contents
