// NCCL between the processes of one machine. A message is a file in a folder that the unique id names. An operation
// posts all that it sends, and then waits for all that it receives.
#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "memory.hpp"
#include "streams.hpp"

using namespace cudasim;

namespace {

struct Mailbox {
  std::string folder;
  int rank, size;
  std::vector<u64> sent = std::vector<u64>(size), received = sent;
  u64 messages = 0;  ///< sent since all ranks connected
  bool connected = false, cut_off = false;
  std::shared_ptr<std::atomic<bool>> aborted = std::make_shared<std::atomic<bool>>(false);

  /// Exists once --lose-peer has taken effect.
  std::string loss() const { return folder + "/lost"; }

  /// `tag` says which call it belongs to; the receiver must be in the same.
  void send(int peer, const std::string& tag, const void* data, std::size_t bytes) {
    if (connected && rank == options().lost_peer && messages++ >= options().lost_after) {
      cut_off = std::ofstream(loss()).good();
      return;
    }
    const std::string name = text(folder, '/', rank, '-', peer, '-', sent[peer]++);
    (std::ofstream(name + ".part") << tag << '\n')
        .write(static_cast<const char*>(data), static_cast<std::streamsize>(bytes));
    std::filesystem::rename(name + ".part", name);
  }

  void receive(int peer, const std::string& tag, void* data, std::size_t bytes) {
    const std::string name = text(folder, '/', peer, '-', rank, '-', received[peer]++);
    for (int waits = 0; cut_off || !std::filesystem::exists(name); ++waits) {
      if (*aborted) return;
      if (waits == 3'000'000) die(text("NCCL: rank ", rank, " has waited ten minutes for rank ", peer, " in ", tag));
      usleep(200);
    }
    std::ifstream file(name);
    std::string theirs;
    std::getline(file, theirs);
    if (theirs != tag) die(text("NCCL: rank ", rank, " is in ", tag, ", but rank ", peer, " is in ", theirs));
    file.read(static_cast<char*>(data), static_cast<std::streamsize>(bytes));
    std::filesystem::remove(name);
  }
};

struct Operation {
  LibraryQueue queue;
  std::function<void()> send, receive;
};

thread_local int group_depth = 0;
thread_local std::vector<Operation> group;

template <class Body>
ncclResult_t nccl(Body body, const char* function = __builtin_FUNCTION()) {
  return library_api(ncclInvalidArgument, ncclUnhandledCudaError, body, function);
}

/// The sends run now, with all that their stream holds: a peer may be waiting while this rank is busy in MPI.
void flush_group() {
  const std::vector<Operation> operations = std::exchange(group, {});
  for (const Operation& operation : operations) operation.queue.enqueue(operation.send, "message", "NCCL sends");
  for (const Operation& operation : operations) {
    Stream& stream = stream_of(operation.queue.stream);
    if (!stream.capture) run_until(stream.end());
  }
  for (const Operation& operation : operations) operation.queue.enqueue(operation.receive, "message", "NCCL receives");
}

void add(Operation operation) {
  group.push_back(std::move(operation));
  if (group_depth == 0) flush_group();
}

template <class Body>
void with_type(ncclDataType_t type, Body body) {
  // clang-format off
  switch (type) {
    case ncclInt8: return body(s8{});
    case ncclUint8: return body(u8{});
    case ncclInt32: return body(s32{});
    case ncclUint32: return body(u32{});
    case ncclInt64: return body(s64{});
    case ncclUint64: return body(u64{});
    case ncclFloat32: return body(float{});
    case ncclFloat64: return body(double{});
    default: die(text("NCCL: type ", type, " is not implemented"));
  }
  // clang-format on
}

template <class T>
T combine(ncclRedOp_t op, T a, T b) {
  if (op > ncclMin) die(text("NCCL: operation ", op, " is not implemented"));
  return op == ncclSum ? a + b : op == ncclProd ? a * b : op == ncclMin ? std::min(a, b) : std::max(a, b);
}

}  // namespace

struct ncclComm {
  std::shared_ptr<Mailbox> mailbox;
  int device;
};

namespace {

constexpr int everyone = -1;

/// The ranks `from` send their arrays to the ranks `to`, which combine them in the order of the ranks.
void transfer(const std::string& call, const void* input, void* output, std::size_t count, ncclDataType_t type,
              ncclRedOp_t op, int from, int to, ncclComm_t comm, cudaStream_t stream) {
  const auto box = comm->mailbox;
  const int device = comm->device;
  require(std::max(from, to) < box->size && std::min(from, to) >= everyone, cudaErrorInvalidValue,
          "there is no such rank");
  const std::string tag =
      text(call, " of ", count, " of type ", type, " with operation ", op, " from ", from, " to ", to);
  const auto among = [](int ranks, int rank) { return ranks == everyone || ranks == rank; };
  with_type(type, [&]<class T>(T) {
    const auto send = [=] {
      if (input == nullptr || !among(from, box->rank)) return;
      const void* data = checked_device_bytes(input, count * sizeof(T), device, "the input of NCCL");
      for (int peer = 0; peer < box->size; ++peer) {
        if (among(to, peer)) box->send(peer, tag, data, count * sizeof(T));
      }
    };
    const auto receive = [=] {
      if (output == nullptr || !among(to, box->rank)) return;
      T* const results = checked_device_array(static_cast<T*>(output), count, device, "the output of NCCL");
      box->receive(std::max(from, 0), tag, results, count * sizeof(T));
      std::vector<T> theirs(count);
      for (int peer = 1; from == everyone && peer < box->size; ++peer) {
        box->receive(peer, tag, theirs.data(), count * sizeof(T));
        for (std::size_t i = 0; i < count; ++i) results[i] = combine(op, results[i], theirs[i]);
      }
    };
    add({{device, stream}, send, receive});
  });
}

}  // namespace

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::string folder = std::filesystem::temp_directory_path() / "cudasim-nccl-XXXXXX";
  if (folder.size() >= sizeof id->internal || mkdtemp(folder.data()) == nullptr) return ncclSystemError;
  std::strcpy(id->internal, folder.c_str());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int size, ncclUniqueId id, int rank) {
  const auto box = std::make_shared<Mailbox>(Mailbox{id.internal, rank, size});
  cudaDeviceProp device{};
  cudaGetDeviceProperties(&device, current_device());
  for (int peer = 0; peer < size; ++peer) box->send(peer, "ncclCommInitRank", &device.pciBusID, sizeof(int));
  std::vector<int> devices(size);
  for (int peer = 0; peer < size; ++peer) box->receive(peer, "ncclCommInitRank", &devices[peer], sizeof(int));
  if (std::ranges::count(devices, device.pciBusID) > 1) return note("NCCL: two ranks share a device"), ncclInvalidUsage;
  const std::ofstream member(text(box->folder, "/member-", rank));
  box->connected = true;
  *comm = new ncclComm{box, current_device()};
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  *comm->mailbox->aborted = true;
  std::error_code not_the_last;
  std::filesystem::remove(text(comm->mailbox->folder, "/member-", comm->mailbox->rank));
  std::filesystem::remove(comm->mailbox->folder, not_the_last);
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  const ncclResult_t result = nccl([&] { synchronize_device(comm->device); });
  return result == ncclSuccess ? ncclCommAbort(comm) : result;
}

/// Takes no lock, since another thread may be waiting in an operation. The rank that is cut off learns nothing.
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* error) {
  const Mailbox& box = *comm->mailbox;
  *error = box.rank != options().lost_peer && std::filesystem::exists(box.loss()) ? ncclRemoteError : ncclSuccess;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  if (result == ncclRemoteError) return "remote process exited or there was a network error";
  return result == ncclSuccess ? "no error" : "see cudasim's message";
}

ncclResult_t ncclGroupStart() { return ++group_depth, ncclSuccess; }

ncclResult_t ncclGroupEnd() {
  if (group_depth == 0) return ncclInvalidUsage;
  return --group_depth > 0 ? ncclSuccess : nccl(flush_group);
}

ncclResult_t ncclAllReduce(const void* input, void* output, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  return nccl([&] { transfer("a reduction", input, output, count, type, op, everyone, everyone, comm, stream); });
}

ncclResult_t ncclReduce(const void* input, void* output, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                        int root, ncclComm_t comm, cudaStream_t stream) {
  return nccl([&] { transfer("a reduction", input, output, count, type, op, everyone, root, comm, stream); });
}

ncclResult_t ncclBroadcast(const void* input, void* output, std::size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return nccl([&] { transfer("a broadcast", input, output, count, type, ncclSum, root, everyone, comm, stream); });
}

ncclResult_t ncclSend(const void* input, std::size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return nccl(
      [&] { transfer("a message", input, nullptr, count, type, ncclSum, comm->mailbox->rank, peer, comm, stream); });
}

ncclResult_t ncclRecv(void* output, std::size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return nccl(
      [&] { transfer("a message", nullptr, output, count, type, ncclSum, peer, comm->mailbox->rank, comm, stream); });
}
