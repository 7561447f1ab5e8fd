"""A Lightning module that gathers its steps' outputs for the end of an epoch, and never clears them."""

import time

import lightning
import torch

EXPECT = {"grows": True, "cause": "tensors", "names": ["step_outputs"]}


class Autoencoder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Sequential(torch.nn.Linear(2048, 8), torch.nn.Linear(8, 2048))
        self.step_outputs = []

    def training_step(self, batch, index):
        rebuilt = self.net(batch)
        self.step_outputs.append({"index": index, "rebuilt": rebuilt.detach()})  # culprit
        time.sleep(0.02)
        return (rebuilt - batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


def make_step():
    model = Autoencoder()
    batches = torch.utils.data.DataLoader(torch.randn(32 * 25, 2048), batch_size=32)
    quiet = {
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=0, **quiet)

    def step():
        trainer.fit_loop.max_epochs += 1
        trainer.fit(model, batches)

    return step
