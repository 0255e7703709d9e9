"""The `add_reference` and `delete_reference` services, and a client for the command line."""

from array import array
from collections.abc import Callable
from functools import partial
from typing import Any

import rclpy
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future

from displace_ros import srv
from displace_ros.errors import DisplaceError, InputError
from displace_ros.inputs.assembler import Assembler
from displace_ros.inputs.host_keyframes import picture_parts
from displace_ros.inputs.pairing import Bundle
from displace_ros.maps.editor import Added
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.ros.stage import StageNode

TIMEOUT_S = 10.0


class ReferenceServices:
    def __init__(self, node: StageNode[Any], recognizer: PlaceRecognizer, assembler: Assembler) -> None:
        self._node, self._recognizer, self._assembler = node, recognizer, assembler
        self._offer(srv.AddReference, "add_reference", self._add)
        self._offer(srv.DeleteReference, "delete_reference", lambda request, _: recognizer.delete_reference(request.id))

    def _offer(self, kind: Any, name: str, change: Callable[[Any, Any], None]) -> None:
        def work(request: Any, response: Any, done: Future) -> None:
            try:
                change(request, response)
                response.success = True
            except InputError as error:
                response.message = str(error)
            self._node.resolve(done, response)

        async def on_request(request: Any, response: Any) -> Any:
            done = Future(executor=self._node.executor)
            self._node.worker.insist(partial(work, request, response, done))
            return await done

        self._node.create_service(kind, name, on_request, callback_group=ReentrantCallbackGroup())

    def _add(self, request: Any, response: Any) -> None:
        keyframe = self._assembler.keyframe(Bundle(picture_parts(request)))
        added = self._recognizer.add_reference(keyframe, request.place or request.place_of, request.occlusion)
        response.id, response.evicted = added.id, list(added.evicted)


def add_through_node(namespace: str, picture: bytes, place: str | int, occlusion: int) -> Added:
    request = srv.AddReference.Request(
        occlusion=occlusion, **{"place" if isinstance(place, str) else "place_of": place}
    )
    request.compressed_image.data = array("B", picture)
    response = _call(srv.AddReference, f"{namespace.rstrip('/')}/add_reference", request)
    return Added(response.id, tuple(response.evicted))


def delete_through_node(namespace: str, id_: int) -> None:
    _call(srv.DeleteReference, f"{namespace.rstrip('/')}/delete_reference", srv.DeleteReference.Request(id=id_))


def _call(kind: Any, name: str, request: Any) -> Any:
    rclpy.init(args=[])
    try:
        node = rclpy.create_node("displace_client")
        client = node.create_client(kind, name)
        if not client.wait_for_service(TIMEOUT_S):
            raise DisplaceError(f"no node offers {name}")
        answer = client.call_async(request)
        rclpy.spin_until_future_complete(node, answer, timeout_sec=TIMEOUT_S)
        if not answer.done() or not answer.result().success:
            raise DisplaceError(answer.result().message if answer.done() else f"{name} did not answer")
        return answer.result()
    finally:
        rclpy.try_shutdown()
