"""OpenAI's speech and transcription APIs over HTTP, and a page to try them.

A request passes through `transport` (the connection), `guard` (admission) and `app`. From `speech_api` it goes to
`TTS.stream`, and its audio returns through `formats` (encoding) and `response`. From `transcription_api` it goes to
`transcriptions`, once `transcription_request` has parsed it. That has the upload decoded in a subprocess (`decoding`)
and recognised, and `transcription_replies` puts the transcript in the format that was asked for.
"""
