"""`crdhook serve` as a process, with no cluster."""

import json
import logging
import signal
import socket
import stat
import subprocess
import sys

import pytest
from click.testing import CliRunner

from crdhook.server.logs import JsonFormatter
from support import main, wait_for
from support.calls import REVIEW, connect, convert
from support.rig import APP, logged
from support.wire import serve


def test_a_first_start_makes_certificates_and_a_second_keeps_them(tmp_path):
    with serve(APP, tmp_path) as server:
        for host in ("localhost", "127.0.0.1"):
            assert convert(server, server.ca_file, host)["spec"]["workerCount"] == 5
        assert server.probe("/healthz") == server.probe("/readyz") == (200, "ok\n")
        assert server.probe("/convert")[0] == 404
        assert server.metric("crdhook_conversions_total") == 2
        assert server.metric("crdhook_certificate_expiry_timestamp_seconds", certificate="serving") > 0
        assert logged(server, "listening")[0]["host"] == "127.0.0.1"
    assert server.process.returncode == 0
    assert stat.S_IMODE((tmp_path / "certs/tls.key").stat().st_mode) == 0o600
    lines = (tmp_path / "serve.log").read_text().splitlines()
    assert [line for line in lines if not line.startswith('{"time":')][-1] == "Ctrl-C stops it."
    first = server.ca_file.read_bytes()
    with serve(APP, tmp_path, "--max-body=100") as server:
        assert server.ca_file.read_bytes() == first
        connection = connect(server, server.ca_file)
        connection.request("POST", "/convert", REVIEW)
        assert connection.getresponse().status == 413


def test_sigterm_keeps_idle_connections_served_and_finishes_calls_in_flight(tmp_path):
    with serve(APP, tmp_path, "--shutdown-delay=10m") as server:
        idle, slow = connect(server, server.ca_file), connect(server, server.ca_file)
        idle.request("POST", "/convert", REVIEW)
        idle.getresponse().read()
        unused = connect(server, server.ca_file)
        slow.request("POST", "/convert", REVIEW[:10], {"Content-Length": str(len(REVIEW))})

        server.process.send_signal(signal.SIGTERM)
        wait_for(lambda: server.probe("/readyz") == (503, "shutting down\n"), "the drain")
        idle.request("POST", "/convert", REVIEW)
        response = idle.getresponse()
        assert (response.status, response.getheader("Connection")) == (200, "close")
        assert convert(server, server.ca_file)["spec"]["workerCount"] == 5

        server.process.send_signal(signal.SIGTERM)  # a second signal ends the delay

        def closed():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", server.port))

        wait_for(closed, "the listener to close")
        assert server.probe("/healthz")[0] == 200
        slow.send(REVIEW[10:])
        assert json.load(slow.getresponse())["response"]["result"]["status"] == "Success"
        unused.sock.settimeout(20)  # well short of the 30 s that a call in flight may take
        assert unused.sock.recv(1) == b"", "an idle connection must be closed, not left open and ignored"
        assert server.process.wait(60) == 0


def test_it_says_what_to_try_next(tmp_path):
    command = [sys.executable, "-m", "crdhook", "serve", f"--app={APP}", "--port=0", "--probe-port=0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as child:
        try:
            first = child.stdout.readline()
        finally:
            child.terminate()
        assert first.startswith("Serving TrainJob.ml.example.com (v1alpha1, v1beta1) at https://127.0.0.1:")
        assert "--ca-file certs/ca.crt" in child.stdout.read()
    assert child.returncode == 0
    assert (tmp_path / "certs/ca.crt").exists()


def test_faults_at_start_are_one_line(tmp_path):
    def last_line(*flags):
        command = [sys.executable, "-m", "crdhook", "serve", f"--app={APP}", "--port=0", "--probe-port=0", *flags]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert done.returncode == 1
        assert "Traceback" not in done.stderr
        return done.stderr.splitlines()[-1]

    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use; pass another --probe-port" in last_line(f"--probe-port={taken.getsockname()[1]}")
    assert "no kubeconfig at absent" in last_line("--service=a/b", "--kubeconfig=absent")
    (tmp_path / "certs/tls.key").write_text("junk")
    assert "tls.key is not an unencrypted key for tls.crt" in last_line()


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--service=crdhook", "NAMESPACE/NAME"),
        ("--service=a/B", "not a valid name"),
        ("--service=a/b:70000", "not a port"),
        ("--cert-lifetime=soon", "not a duration"),
        ("--cert-lifetime=1s", "at least 5s"),
        ("--ca-lifetime=60d", "three times"),
        ("--ca-lifetime=999999999d", "100 years"),
        ("--max-body=0", "not a size"),
        ("--namespace-selector=a=b=c", "not a label selector"),
    ],
)
def test_wrong_flags(flag, message):
    result = CliRunner().invoke(main, ["serve", "--app=absent", flag])
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize("debug", [False, True])
def test_a_log_entry_is_one_line_and_quotes_no_value(debug):
    content = "hunter" + "2"
    try:
        try:
            int(content)
        except ValueError as error:
            raise KeyError(content) from error
    except KeyError:
        record = logging.LogRecord("crdhook.x", logging.ERROR, "", 0, "a\nb", (), sys.exc_info())
    record.fields = {"uid": "1\x1b[0m", "level": "forged"}
    line = JsonFormatter(exception_messages=debug).format(record)
    entry = json.loads(line)
    assert line.isprintable()
    assert (entry["message"], entry["uid"], entry["level"]) == ("a\nb", "1\x1b[0m", "error")
    assert all(text in entry["traceback"] for text in ("int(content)", "ValueError", "KeyError"))
    assert (content in line) == debug
