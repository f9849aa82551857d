"""An HTTP server for a `Model`, which speaks OpenAI's and Anthropic's protocols.

It takes a request's JSON body, and gives a JSON reply or a stream of server-sent events. A
*reader* turns the body into an `Ask`, which is the same for every protocol. The model answers the
`Ask`, and a `Writer` puts the replies in the protocol's form.

| Route                  | Reader                    | Writer           |
|------------------------|---------------------------|------------------|
| `/v1/chat/completions` | `reading.read_chat`       | `chat.py`        |
| `/v1/completions`      | `reading.read_completion` | `completions.py` |
| `/v1/responses`        | `reading.read_response`   | `responses.py`   |
| `/v1/messages`         | `anthropic.read_messages` | `messages.py`    |

Read `app.py` first. Only it, `access.py` and `exchange.py` need the extra `serve`.
"""
