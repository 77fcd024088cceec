import tempfile

import kit
import lightning
from lightning.pytorch.callbacks import ModelCheckpoint


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = kit.Model()

    def forward(self, x):
        return self.model(x)

    def training_step(self, batch):
        loss = self(batch).mean()
        self.log("loss", loss)
        return loss

    def validation_step(self, batch):
        self.log("validation_loss", self(batch).mean())

    def configure_optimizers(self):
        return kit.sgd(self)


module = Module()
with tempfile.TemporaryDirectory() as folder:
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=2,
        logger=False,
        enable_progress_bar=False,
        callbacks=[ModelCheckpoint(folder)],
    )
    trainer.fit(module, kit.loader(12), kit.loader(5))
kit.show(module)
