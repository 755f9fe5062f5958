"""A real JupyterLab on loopback, and a notebook of it in a browser."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat

REPOSITORY = Path(__file__).resolve().parents[2]
NOTEBOOK = "review.ipynb"
# JupyterLab would otherwise ask its makers for news and updates.
_OFFLINE = (
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.news_url=None",
    "--LabApp.extension_manager=readonly",
)
_NO_NEWS = '{"fetchNews": "false", "checkForUpdates": false}'


@contextmanager
def jupyterlab(folder, *cells):
    """The address of a notebook of these cells, in a server that keeps all its files in `folder`."""
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(notebook, folder / NOTEBOOK)
    own, token = folder / ".jupyter", secrets.token_hex(16)
    settings = own / "lab/user-settings/@jupyterlab/apputils-extension/notification.jupyterlab-settings"
    settings.parent.mkdir(parents=True, exist_ok=True)
    settings.write_text(_NO_NEWS)
    places = {f"JUPYTER_{kind}_DIR": str(own) for kind in ("CONFIG", "DATA", "RUNTIME")}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {
        **os.environ,
        **places,
        "IPYTHONDIR": str(own),
        "PATH": path,
        "PYTHONPATH": str(REPOSITORY),
    }
    command = [
        sys.executable,
        "-m",
        "jupyterlab",
        "--ip=127.0.0.1",
        "--port=0",
        "--no-browser",
        "--allow-root",
    ]
    options = [f"--IdentityProvider.token={token}", "--expose-app-in-browser", *_OFFLINE]
    with (
        (own / "server.log").open("w") as log,
        subprocess.Popen([*command, *options], cwd=folder, env=environment, stdout=log, stderr=log) as server,
    ):
        try:
            yield f"{_address(own, server)}lab/tree/{NOTEBOOK}?token={token}"
        finally:
            server.terminate()


def _address(own, server):
    while server.poll() is None:
        for path in own.glob("jpserver-*.json"):
            if (text := path.read_text()).endswith("}"):
                return json.loads(text)["url"]
        time.sleep(0.1)
    raise AssertionError((own / "server.log").read_text())


def open_notebook(context, address):
    page = context.new_page()
    page.goto(address)
    wait_for_kernel(page)
    return page


def wait_for_kernel(page):
    kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
    page.wait_for_function(f"{kernel}?.status === 'idle' && {kernel}.connectionStatus === 'connected'")


def lab_command(page, name, **arguments):
    page.evaluate(
        "async ([name, given]) => { await jupyterapp.commands.execute(name, given) }", [name, arguments]
    )


def run_cell(page, index, source):
    """Give a cell this source, and run it to its end."""
    select = """([index, source]) => {
        const notebook = jupyterapp.shell.currentWidget.content;
        notebook.widgets[index].model.sharedModel.setSource(source);
        notebook.activeCellIndex = index;
    }"""
    page.evaluate(select, [index, source])
    lab_command(page, "notebook:run-cell")


def restart_kernel(page):
    page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    wait_for_kernel(page)
