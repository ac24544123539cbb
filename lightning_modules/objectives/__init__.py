"""The objectives, each a LightningModule, with their base class and what it logs."""
