"""The refused address is our own server's other name, so nothing leaves the machine even if the guard fails."""

import os
import subprocess
import sys

from tests.data.host import Host

PATH = "/datasets/maker/set/resolve/main/file"
ASK_WITH_EACH_CLIENT = """
import io, urllib.request, huggingface_hub, pooch

for ask in (
    urllib.request.urlopen,
    lambda url: pooch.HTTPDownloader()(url, io.BytesIO(), None),
    huggingface_hub.get_hf_file_metadata,
):
    try:
        ask({url!r})
        print("answered")
    except OSError as error:
        print(error)
"""


def test_a_test_may_download_from_one_address_only(host, capsys):
    host.files[PATH] = b"content"
    exec(ASK_WITH_EACH_CLIENT.format(url=f"http://localhost:{host.server_port}{PATH}"), {})
    assert capsys.readouterr().out == "tests may not reach localhost\n" * 3 and not host.requests
    exec(ASK_WITH_EACH_CLIENT.format(url=host.url + PATH), {})
    assert capsys.readouterr().out == "answered\n" * 3


def test_so_may_its_children(tmp_path):
    with Host() as host:
        host.files[PATH] = b"content"
        elsewhere = f"http://localhost:{host.server_port}"
        child = [sys.executable, "-c", ASK_WITH_EACH_CLIENT.format(url=elsewhere + PATH)]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_ENDPOINT": elsewhere, "HF_HOME": str(tmp_path)}
        assert subprocess.check_output(child, env=environment, text=True) == "tests may not reach localhost\n" * 3
        assert not host.requests
        unguarded = environment | {"PYTHONPATH": ""}
        assert subprocess.check_output(child, env=unguarded, text=True) == "answered\n" * 3
