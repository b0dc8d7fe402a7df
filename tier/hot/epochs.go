package hot

import "sort"

// maxEpochs bounds a history. Older epochs are answered as Kafka answers those below its log start.
const maxEpochs = 4096

// EpochStart is the first offset written under a leader epoch.
type EpochStart struct {
	Epoch int32
	Start int64
}

// Epochs is a partition's leader epochs in rising order.
type Epochs []EpochStart

// Last is the newest epoch, or -1.
func (e Epochs) Last() int32 {
	if len(e) == 0 {
		return -1
	}
	return e[len(e)-1].Epoch
}

// At is the epoch under which an offset was written, or -1.
func (e Epochs) At(offset int64) int32 { return e.startAt(offset).Epoch }

func (e Epochs) startAt(offset int64) EpochStart {
	if n := sort.Search(len(e), func(i int) bool { return e[i].Start > offset }); n > 0 {
		return e[n-1]
	}
	return EpochStart{Epoch: -1}
}

// End answers OffsetForLeaderEpoch for a log that ends at logEnd.
func (e Epochs) End(epoch int32, logEnd int64) (found int32, end int64) {
	above := sort.Search(len(e), func(i int) bool { return e[i].Epoch > epoch })
	switch {
	case epoch < 0 || epoch > e.Last():
		return -1, -1
	case above == len(e):
		return epoch, logEnd
	case above == 0:
		return epoch, e[0].Start
	default:
		return e[above-1].Epoch, e[above].Start
	}
}

// With adds an epoch if it is new. It never changes e, which readers may hold.
func (e Epochs) With(epoch int32, start int64) Epochs {
	if epoch <= e.Last() {
		return e
	}
	return append(e[max(0, len(e)+1-maxEpochs):len(e):len(e)], EpochStart{epoch, start})
}
