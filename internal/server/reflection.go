package server

import (
	_ "embed"
	"sync"

	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// The generated code has the protos without their comments. scripts/generate writes this with them.
//
//go:embed protos.binpb
var commentedProtos []byte

// withComments finds descriptors among those files first, and then in the global registry.
type withComments struct{}

var commentedFiles = sync.OnceValue(func() *protoregistry.Files {
	var set descriptorpb.FileDescriptorSet
	_ = proto.Unmarshal(commentedProtos, &set) // reflection then goes without comments, which a test notices
	files, _ := protodesc.NewFiles(&set)
	return files
})

func (withComments) FindFileByPath(path string) (protoreflect.FileDescriptor, error) {
	if file, err := commentedFiles().FindFileByPath(path); err == nil {
		return file, nil
	}
	return protoregistry.GlobalFiles.FindFileByPath(path)
}

func (withComments) FindDescriptorByName(name protoreflect.FullName) (protoreflect.Descriptor, error) {
	if found, err := commentedFiles().FindDescriptorByName(name); err == nil {
		return found, nil
	}
	return protoregistry.GlobalFiles.FindDescriptorByName(name)
}

func registerReflection(rpc registrar) {
	options := reflection.ServerOptions{Services: rpc, DescriptorResolver: withComments{}}
	grpc_reflection_v1.RegisterServerReflectionServer(rpc, reflection.NewServerV1(options))
	grpc_reflection_v1alpha.RegisterServerReflectionServer(rpc, reflection.NewServer(options))
}
