"""Each Python that a test starts finds this on its path, and so stays on loopback too."""

import loopback_only  # noqa: F401
