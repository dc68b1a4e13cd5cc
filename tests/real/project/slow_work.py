"""A Celery task and a WSGI request that last until the file `go` is there."""

import pathlib
import time

import celery

pathlib.Path("queue").mkdir(exist_ok=True)
folders = {"data_folder_in": "queue", "data_folder_out": "queue"}
app = celery.Celery(broker="filesystem://", broker_transport_options=folders)


def work() -> None:
    pathlib.Path("began").touch()
    while not pathlib.Path("go").exists():
        time.sleep(0.02)


@app.task
def task() -> None:
    work()
    pathlib.Path("done").touch()


@celery.signals.worker_ready.connect
def send_task(**_: object) -> None:
    task.delay()


def site(_environ, start_response) -> list[bytes]:
    work()
    start_response("200 OK", [("Content-Length", "4")])
    return [b"done"]
