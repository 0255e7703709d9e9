"""Say why a topic may be silent."""

from rclpy.node import Node

from displace_ros.ros.listener import Listener

MAX_NAMED = 6


def likely_topics(node: Node, listener: Listener) -> list[str]:
    """The other topics on which its types are published. Depth and pictures share those, so their names decide."""
    wants_depth = "depth" in listener.topic.lower()
    return sorted(
        (
            topic
            for topic, types in node.get_topic_names_and_types()
            if set(types) & set(listener.types)
            and not topic.startswith(f"{listener.topic}/")
            and topic not in (listener.topic, node.resolve_topic_name("last_match"))
            and node.count_publishers(topic)
        ),
        key=lambda topic: (("depth" in topic.lower()) != wants_depth, "/compressed" in topic, topic),
    )[:MAX_NAMED]


def explain_silence(listener: Listener, parameter: str, likely: list[str]) -> str:
    if listener.published:
        return f"{listener.topic} is silent, though it has a publisher"
    hint = f"likely values of {parameter}: {', '.join(likely)}" if likely else "nor is any other topic of its type"
    return f"{listener.topic} is silent: it is not published; {hint}"
