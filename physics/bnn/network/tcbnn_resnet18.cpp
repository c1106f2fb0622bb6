#include "physics/bnn/network/tcbnn_resnet18.hpp"

#include <string>
#include <utility>

namespace millrace::bnn {

Network tcbnn_resnet18(const TcbnnTensors& tensors) {
  Network network({224, 224, 3});
  const auto convolve = [&](const std::string& name, ValueId input, const Window& window, int outputs) {
    const int inputs = window.height * window.width * network.shape(input).channels;
    return network.add(name, Convolution{window, {outputs, tensors.signs(inputs * outputs)}}, {input});
  };
  const auto dense = [&](const std::string& name, ValueId input, int outputs) {
    return network.add(name, Dense{{outputs, tensors.signs(network.shape(input).size() * outputs)}}, {input});
  };
  const auto fire = [&](const std::string& name, ValueId sum) {
    std::vector<float> shift = tensors.reals(network.shape(sum).channels);
    for (float& threshold : shift) threshold = -threshold;
    const ValueId excess = network.add(name + ".threshold", Affine{.shift = std::move(shift)}, {sum});
    return network.add(name + ".sign", Sign{}, {excess});
  };

  const ValueId stem = convolve("stem", Network::input, Window::square(7, 4, 3), 64);
  ValueId bits = fire("stem", stem);
  ValueId carried = network.add("stem.truncate", Truncate{}, {stem});
  for (int block = 0; block < 8; ++block) {
    const std::string name = "block" + std::to_string(block + 1);
    const int channels = 64 << (block / 2);
    const int stride = channels == network.shape(bits).channels ? 1 : 2;
    bits = fire(name + "a", convolve(name + "a", bits, Window::square(3, stride, 1), channels));
    if (stride == 2) {
      carried = network.add(name + ".pool", MaxPool{Window::square(2, 2, 0)}, {carried});
      carried = network.add(name + ".widen", PadChannels{0, channels / 2}, {carried});
    }
    const ValueId sum = convolve(name + "b", bits, Window::square(3, 1, 1), channels);
    carried = network.add(name + ".add", Add{}, {sum, carried});
    bits = fire(name + "b", carried);
  }
  bits = fire("hidden", dense("hidden", bits, 512));
  const ValueId products = dense("output", bits, 1000);
  network.add("logits", Affine{tensors.reals(1000), tensors.reals(1000)}, {products});
  return network;
}

}  // namespace millrace::bnn
