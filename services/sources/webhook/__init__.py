"""Any sender that signs by the Standard Webhooks scheme: alerts, trackers, other bots."""
