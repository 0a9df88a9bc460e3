"""A neighbour of the sweep file, which has to travel with it."""

import socket

import trainables


def facts():
    return {"on_worker": socket.gethostname() == "worker", "shipped": "working_dir_files" in trainables.__file__}
