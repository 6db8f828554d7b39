"""What the scripted agent says. scripts/render_speech.py turns each sentence into a clip in speech/."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Answer:
    """The sentences of one scripted reply, and its tool if it has one."""

    sentences: tuple[str, ...]
    tool: str | None = None  # called after `sentences`
    after_tool: tuple[str, ...] = ()


GREETING = Answer(
    (
        # Long, so that a sender at 0.8 of real time drains a 0.8 s prebuffer inside it, and not at its end.
        "Hello, and thank you very much for calling the Harbour Street bicycle repair workshop.",
        "My name is Martha, and I look after the front desk.",
        "What can I do for you today?",
    )
)

ANSWERS = (
    Answer(("I am sorry to hear that, but we can certainly fix it.", "A brake repair takes about one hour.")),
    Answer(
        ("One moment while I check the calendar.",),
        "check_calendar",
        ("We have two openings on Tuesday, at ten and at three.",),
    ),
    Answer(
        (
            "A new set of brake pads for both wheels costs twenty five dollars.",
            "The labor comes to another thirty, including a test ride around the block.",
            "If we find anything else, we will call you before we start.",
        )
    ),
    Answer(
        ("Let me have a look at the rest of the week.",),
        "check_calendar",
        ("Thursday is quiet, so you could come at any time after nine in the morning.",),
    ),
    Answer(
        (
            "You are welcome to wait in our little coffee corner at the back of the shop.",
            "Most people prefer to take a walk along the water when the weather is fine.",
            "We can also lend you another bicycle for the day, at no extra charge.",
        )
    ),
    Answer(
        ("Give me a second to put that in the book.",),
        "book_visit",
        ("You are now booked for Thursday morning at half past nine, with our senior mechanic.",),
    ),
    Answer(
        ("Of course, I will send that over right now.",),
        "send_text",
        ("The message is on its way, with our address and the time of your visit.",),
    ),
    Answer(
        ("It was a pleasure to help you with your bicycle.", "Ride carefully until Thursday, and goodbye.")
    ),
)

# Every character but the first says these, in a second voice.
COLLEAGUE_ANSWERS = (
    Answer(("Yes, I am here in the workshop.", "That sounds like a worn cable to me.")),
    Answer(("Bring it in, and I will take a good look at it.",)),
    Answer(("A drop of oil once a month should be enough.",)),
)

# Said only by planted faults.
ASIDE = "Sorry, I did not quite catch that, could you say it once more?"
# Said only with the habits `idle_prompt` and `murmur`.
IDLE_PROMPT = "Are you still there?"
MURMUR = "Mm."


def sentences(*answers: Answer) -> list[str]:
    """List every sentence of these answers."""
    return [sentence for answer in answers for sentence in answer.sentences + answer.after_tool]
