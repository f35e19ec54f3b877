"""Example.Data/databases: SQLite databases that belong to a workspace, and are deleted with it."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import grpc

from warren.core.v1 import controller_pb2 as pb
from warren.core.v1 import controller_pb2_grpc, core_pb2, core_pb2_grpc

SOCKETS = Path(os.environ["SOCKET_DIR"]).absolute()
DATA = Path(os.environ["DATA_DIR"])
MAX_ROWS, MAX_VALUE, MAX_SECONDS = 100, 64 << 10, 5


def connect(path: Path, size_mb: int) -> sqlite3.Connection:
    """Open a database on which a user's SQL can reach no other file, and run only briefly."""
    db = sqlite3.connect(path, isolation_level=None)
    db.execute("PRAGMA page_size = 4096")
    db.execute(f"PRAGMA max_page_count = {size_mb * 256}")
    db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE)
    denied = {sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_PRAGMA}
    db.set_authorizer(lambda what, *_: sqlite3.SQLITE_DENY if what in denied else sqlite3.SQLITE_OK)
    deadline = time.monotonic() + MAX_SECONDS
    db.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
    return db


class Controller(controller_pb2_grpc.ControllerServiceServicer):
    def __init__(self, core: grpc.Channel) -> None:
        self.resources = core_pb2_grpc.ResourceServiceStub(core)

    def Describe(self, request: pb.DescribeRequest, context: object) -> pb.DescribeResponse:
        openapi = Path(__file__).with_name("databases.yaml").read_text()
        databases = pb.ResourceType(
            name="databases",
            versions=[pb.ApiVersion(name="2027-01-15", openapi=openapi)],
            mode=pb.MODE_LONG_RUNNING,
            actions=[pb.Action(name="query")],
        )
        return pb.DescribeResponse(types=[databases], subscriptions=["Warren.Core/workspaces"])

    def Handle(self, request: pb.HandleRequest, context: object) -> Iterator[pb.HandleResponse]:
        path = DATA / f"{request.resource.uid}.db"
        properties = json.loads(request.resource.properties)
        if request.verb == pb.VERB_DELETE:
            path.unlink(missing_ok=True)
            return
        try:
            with closing(connect(path, properties["sizeMB"])) as db:
                if request.verb == pb.VERB_ACTION:
                    statement = json.loads(request.input)
                    rows = db.execute(statement["sql"], statement["arguments"]).fetchmany(MAX_ROWS)
                    yield pb.HandleResponse(result=json.dumps({"rows": rows}, default=bytes.hex))
                else:
                    yield pb.HandleResponse(progress="Running the schema")
                    db.executescript(properties["schema"])
                    yield pb.HandleResponse(properties=json.dumps({"bytes": path.stat().st_size}))
        except sqlite3.Error as error:
            yield pb.HandleResponse(error=pb.Error(code="SQLError", message=str(error)))

    def Notify(self, request: pb.NotifyRequest, context: object) -> pb.NotifyResponse:
        """Delete a deleted workspace's databases. After an exception, Core calls again."""
        workspace = request.resource
        if request.change == pb.CHANGE_DELETED:
            query = core_pb2.ListResourcesRequest(
                type="databases", team=workspace.team, owner=workspace.owner, group=workspace.group
            )
            for found in self.resources.ListResources(query):
                if json.loads(found.resource.properties)["workspace"] == workspace.name:
                    self.resources.DeleteResource(core_pb2.DeleteResourceRequest(resource=found.resource))
        return pb.NotifyResponse()


def main() -> None:
    core = grpc.insecure_channel(f"unix:{SOCKETS}/core.sock", [("grpc.default_authority", "localhost")])
    server = grpc.server(ThreadPoolExecutor(max_workers=100))
    controller_pb2_grpc.add_ControllerServiceServicer_to_server(Controller(core), server)
    server.add_insecure_port(f"unix:{SOCKETS}/controller.sock")
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    main()
