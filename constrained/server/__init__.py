"""An OpenAI endpoint for a `Model`. Only `app` needs the extra `serve`."""
