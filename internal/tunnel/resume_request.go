package tunnel

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"
)

// ResumeSuffix ends the name of a stream to an agent if a ResumeRequest follows it.
const ResumeSuffix = " resume"

// MaxGrant bounds a ResumeRequest's User and Grant together. A whole user token would fit.
const MaxGrant = 6 << 10

// A ResumeRequest starts each path of a resumable connection.
type ResumeRequest struct {
	// Secret names the connection. Its opener chooses it at random.
	Secret [16]byte
	// Attempt is zero for the first path, and rises with each later one.
	Attempt uint32
	// Sent is the offset of the data that follows, and Received is how much the opener has.
	Sent, Received int64
	// Timeout is how long the agent keeps the connection while it is detached.
	Timeout time.Duration
	// MayBeNew has the agent make the connection if it has never known it.
	MayBeNew bool
	// WantsAck asks for a Credit at once.
	WantsAck bool
	// StoppedReading says that the opener has closed cleanly before the agent's FIN, so Received means nothing.
	StoppedReading bool
	// Agent is the AgentKey of the agent that has the connection, or empty for any. Only gateways
	// use it, and it is not part of the encoding.
	Agent string

	// The gateway where a user entered sets these. Grant lets any gateway check again that the user has
	// access. It is no credential, and means nothing to the agent.
	User  string
	Grant []byte
}

// IsForExisting reports whether a gateway must take the request to the agent that has its connection. r may be nil.
func (r *ResumeRequest) IsForExisting() bool { return r != nil && r.Agent != "" }

// requestHeader is the encoding of a ResumeRequest, before its User and Grant.
type requestHeader struct {
	Secret              [16]byte
	Attempt             uint32
	Sent, Received      int64
	TimeoutMillis       int64
	Flags               uint8
	UserSize, GrantSize uint16
}

const (
	requestHeaderSize = 49

	flagMayBeNew       = 1 << 0
	flagWantsAck       = 1 << 1
	flagStoppedReading = 1 << 2
)

func (r *ResumeRequest) encode() []byte {
	h := requestHeader{r.Secret, r.Attempt, r.Sent, r.Received, r.Timeout.Milliseconds(), 0, uint16(len(r.User)), uint16(len(r.Grant))}
	if r.MayBeNew {
		h.Flags |= flagMayBeNew
	}
	if r.WantsAck {
		h.Flags |= flagWantsAck
	}
	if r.StoppedReading {
		h.Flags |= flagStoppedReading
	}
	b, _ := binary.Append(make([]byte, 0, requestHeaderSize), binary.BigEndian, &h) // Its size is fixed.
	return append(append(b, r.User...), r.Grant...)
}

func decodeRequest(from io.Reader) (ResumeRequest, error) {
	var h requestHeader
	if err := binary.Read(from, binary.BigEndian, &h); err != nil {
		return ResumeRequest{}, err
	}
	size := int(h.UserSize) + int(h.GrantSize)
	if size > MaxGrant || min(h.Sent, h.Received, h.TimeoutMillis) < 0 || h.TimeoutMillis > math.MaxInt64/int64(time.Millisecond) {
		return ResumeRequest{}, fmt.Errorf("%w: a request to resume is out of range", errProtocol)
	}
	rest := make([]byte, size)
	_, err := io.ReadFull(from, rest)
	return ResumeRequest{
		Secret: h.Secret, Attempt: h.Attempt, Sent: h.Sent, Received: h.Received, Timeout: time.Duration(h.TimeoutMillis) * time.Millisecond,
		MayBeNew: h.Flags&flagMayBeNew != 0, WantsAck: h.Flags&flagWantsAck != 0, StoppedReading: h.Flags&flagStoppedReading != 0,
		User: string(rest[:h.UserSize]), Grant: rest[h.UserSize:],
	}, err
}

// WriteRequest sends the request that starts a path. All that follows is the connection's data.
func (s *Stream) WriteRequest(request ResumeRequest) error {
	_, err := s.Write(request.encode())
	s.beginData()
	return err
}

// ReadRequest is the other side of WriteRequest.
func (s *Stream) ReadRequest() (ResumeRequest, error) {
	request, err := decodeRequest(s)
	s.beginData()
	return request, err
}

// beginData takes what has been written and read so far out of the count of credit. That differs
// from hop to hop, and is too little to have been credited.
func (s *Stream) beginData() {
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	s.out.add(&s.sent, -s.sent)
	s.session.in.add(&s.received, -min(s.consumed, s.received))
	s.consumed = 0
}

// headerValue is the form of a request in ResumeHeader.
func (r *ResumeRequest) headerValue() string {
	return strings.TrimSpace(base64.StdEncoding.EncodeToString(r.encode()) + " " + r.Agent)
}

// ParseResumeHeader returns the request in a user's ResumeHeader, without any User or Grant.
func ParseResumeHeader(value string) (*ResumeRequest, error) {
	encoded, agent, _ := strings.Cut(value, " ")
	request, err := decodeRequest(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)))
	if _, keyErr := hex.DecodeString(agent); err != nil || keyErr != nil || len(agent) != AgentKeySize && (agent != "" || request.Attempt > 0) {
		return nil, errors.New("its " + ResumeHeader + " header is malformed")
	}
	request.Agent, request.User, request.Grant = agent, "", nil
	return &request, nil
}

// Digest is a short name for a value that could have any length and content.
func Digest(value string) string {
	sum := sha256.Sum256([]byte(value))
	return hex.EncodeToString(sum[:AgentKeySize/4])
}

// AgentKeySize is the length of an AgentKey.
const AgentKeySize = 32

// AgentKey names an agent's process in a ResumeRequest.
func AgentKey(agent AgentState) string { return Digest(agent.Host) + Digest(agent.ID) }

// OnSameHost reports whether two AgentKeys have the same host name in them.
func OnSameHost(a, b string) bool { return strings.HasPrefix(b, a[:min(len(a), AgentKeySize/2)]) }
