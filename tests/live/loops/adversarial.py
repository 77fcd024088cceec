import kit
import torch

generator, critic = kit.Model(), kit.Model()
generator_optimizer, critic_optimizer = kit.sgd(generator), kit.sgd(critic)
for real in kit.loader(10):
    fake = generator(torch.randn(16, 8))
    kit.update(critic_optimizer, (critic(fake.detach()) - critic(real)).mean())
    kit.update(generator_optimizer, -critic(fake).mean())
kit.show(generator, critic)
