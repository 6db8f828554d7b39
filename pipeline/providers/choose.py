"""From options to providers. Real ones are imported only when asked for, and loaded once for the process."""

import os
from dataclasses import replace

from pipeline.options import OptionError, Options
from pipeline.providers import scripted
from pipeline.providers.base import Providers
from pipeline.providers.energy import EnergyDetector


def choose_providers(options: Options) -> Providers:
    """Make the providers that the options name."""
    tools = scripted.scripted_tools(options.tool_time_ms or 0.0)
    providers = Providers(
        EnergyDetector,
        scripted.ListedTranscriber(options.transcripts),
        scripted.ScriptedReplier(options.think_ms, short_greeting=options.greeting == "short"),
        scripted.RecordedVoice(),
        tools,
    )
    if options.scripted and options.vad == "energy":
        return providers
    # Both report home by default, and read these when they are imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    try:
        return _with_models(providers, options)
    except ModuleNotFoundError as error:
        raise OptionError(f"{error.name} is missing: install playgate[models] to use real models") from error


def _with_models(providers: Providers, options: Options) -> Providers:
    if options.vad == "silero":
        from pipeline.providers.silero import SileroDetector, load_silero

        session = load_silero()
        providers = replace(providers, detector=lambda: SileroDetector(session))
    if options.stt == "whisper":
        from pipeline.providers.whisper import load_whisper

        providers = replace(providers, transcriber=load_whisper(options.whisper_model))
    if options.tts == "piper":
        from pipeline.providers.piper import load_piper

        providers = replace(providers, voice=load_piper(options.voices))
    if options.chat_url:
        from pipeline.providers.chat import ChatReplier

        providers = replace(providers, replier=ChatReplier(options, providers.tools))
    return providers
