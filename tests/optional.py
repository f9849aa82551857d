"""The packages that a plain install lacks, and a way to tell that an error is about one."""

OPTIONAL = {
    *("llama_cpp", "gguf", "huggingface_hub", "PIL"),
    *("mlx", "mlx_lm", "mlx_vlm", "safetensors", "tokenizers"),
    *("torch", "transformers", "vllm"),
    *("pypdfium2", "selenium"),
    *("starlette", "uvicorn", "httpx", "rich", "openai", "anthropic"),
    *("agents", "dspy", "instructor", "langchain_openai", "litellm", "llama_index", "pydantic_ai"),
}


def missing_optional(error):
    """Return the optional package whose absence caused `error`, or None."""
    while error is not None:
        if isinstance(error, ModuleNotFoundError):
            package = (error.name or "").partition(".")[0]
            if package in OPTIONAL:
                return package
        error = error.__cause__
    return None
